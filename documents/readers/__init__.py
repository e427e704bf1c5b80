"""One reader for each family of formats. They run only in the child process, which imports no Django."""
