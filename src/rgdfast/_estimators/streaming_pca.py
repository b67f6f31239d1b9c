class StreamingPCA: pass
