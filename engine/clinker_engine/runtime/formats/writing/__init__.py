"""What all output formats share: projection, the encoder interface, paths and file splitting."""
