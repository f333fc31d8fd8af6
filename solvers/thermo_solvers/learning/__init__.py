"""Learning which of a finite set of models is true: beliefs, information, agents and episodes."""
