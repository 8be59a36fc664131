"""What a genome means: a batched forward pass, and one genome as an `nn.Module`."""
