"""Tables of columns, from data frames, arrays and files."""
