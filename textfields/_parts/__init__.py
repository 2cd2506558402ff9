"""The parts that fields are made of, each useful alone."""
