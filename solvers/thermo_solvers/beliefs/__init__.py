"""Planning when the state is hidden. Here, as in that literature, rewards are maximised."""
