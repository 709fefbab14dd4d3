"""Reading delimited text, Excel workbooks and Parquet files as one kind of `Table`."""
