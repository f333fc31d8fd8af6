"""Programs that pay for what a policy's actions tell about the state."""
