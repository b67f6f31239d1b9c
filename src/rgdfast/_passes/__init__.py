"""One read of a table: its moments, its Gram matrix, or a product."""
