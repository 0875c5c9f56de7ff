"""One module a section. Each has `tables(effort)`, which yields its tables as they are measured."""
