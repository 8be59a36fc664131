"""What a run shows and leaves behind: folder, checkpoint, history, TensorBoard, progress."""
