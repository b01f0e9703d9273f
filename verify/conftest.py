import secrets

from majorant_verify.verifying.search import PROFILES


def pytest_addoption(parser):
    parser.addoption("--law-profile", choices=list(PROFILES), default="release")
    parser.addoption("--law-seed", type=int, default=secrets.randbelow(2**32))


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_line(f"laws ran with --law-seed {config.getoption('law_seed')}")
