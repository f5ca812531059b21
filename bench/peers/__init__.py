"""MNN, ncnn, ONNX Runtime and PyTorch, each set up to run one layer with nothing around it."""
