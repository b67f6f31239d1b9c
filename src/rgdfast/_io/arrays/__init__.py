"""Files that hold bare arrays: NumPy's, safetensors and Matrix Market."""
