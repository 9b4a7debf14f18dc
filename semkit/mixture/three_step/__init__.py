"""Three-step methods: the classes against variables outside the model, despite errors of assignment."""
