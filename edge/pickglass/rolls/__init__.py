"""The geometry and the score of a roll, which the station's stop rules and the roll report share."""
