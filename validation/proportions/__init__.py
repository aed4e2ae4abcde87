"""The label-proportion study: linear models trained with Fenchel-Young and Fitzpatrick losses."""
