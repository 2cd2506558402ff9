"""The arrays that pass between stages, the outputs, and the C kernel that works on them."""
