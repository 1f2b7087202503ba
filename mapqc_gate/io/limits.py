"""The largest input that is read. Each limit is checked before the memory for it is allocated."""

MAX_CELLS = 100_000_000
MAX_DIMENSIONS = 4096
MAX_COORDINATES = 5_000_000_000  # cells times dimensions
MAX_LABELS = 100_000  # distinct values of one column, and so samples
MAX_CELL_TYPES = 10_000
MAX_QUERY_SAMPLES = 10_000  # for a verdict
MAX_SAMPLES_BY_TYPES = 1_000_000  # for a verdict, whose tables have an entry for each
MAX_LABEL_LENGTH = 1000
MAX_DOCUMENT_BYTES = 256 * 1024  # a manifest or a policy
MAX_NESTING = 20  # of a document, or of groups in a file
MAX_SHEET_BYTES = 64 * 1024**2
MAX_SHEET_FIELDS = 10_000_000  # of a workbook, where empty ones take no bytes
MAX_LINE_BYTES = 4 * 1024**2  # of a table
MAX_CHUNK_BYTES = 4 * 1024**3  # of one chunk or one column of a stored array, uncompressed
MAX_ZARR_CHUNKS = 200_000  # of one array
MAX_DOWNLOAD_BYTES = 10 * 1024**3
