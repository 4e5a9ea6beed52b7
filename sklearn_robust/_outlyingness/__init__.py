"""How far out a row lies, for scoring new rows and for flagging outliers."""
