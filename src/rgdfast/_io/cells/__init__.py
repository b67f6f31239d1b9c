"""Single cells: AnnData and Cell Ranger."""
