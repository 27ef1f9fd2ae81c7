"""SASRec, in PyTorch."""
