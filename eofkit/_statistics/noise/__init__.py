"""Rule N, and the fields of noise against which it tests the modes."""
