"""What a compiled pipeline costs on a machine, predicted and measured, and how to lower it."""
