"""SmolVLA: SmolVLM2 with a flow-matching action expert, as LeRobot implements it."""
