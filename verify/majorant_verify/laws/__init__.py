"""The laws. Every module here is imported, and its `@law` functions join the registry."""
