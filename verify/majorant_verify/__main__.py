from majorant_verify.commands.app import app

if __name__ == "__main__":
    app(prog_name="majorant")
