"""Files and addresses in, tables and arrays out. Nothing else opens data files."""
