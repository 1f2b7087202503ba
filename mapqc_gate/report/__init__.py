"""A result as HTML, PDF, Markdown and terminal output, and the files of its folder."""


class ReportError(Exception):
    """A report could not be drawn as asked. The message says why and what to do; the other files were written."""


class FolderError(ValueError):
    """A folder does not hold a whole result. The message says what is wrong with it."""
