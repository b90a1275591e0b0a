"""The generator's operations other than prompting and scoring twins."""
