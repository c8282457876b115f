"""The networks in PyTorch, their ONNX Runtime wrapper, and the shipped weights."""
