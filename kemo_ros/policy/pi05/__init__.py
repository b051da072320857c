"""pi0.5: PaliGemma with a flow-matching action expert, as LeRobot implements it."""
