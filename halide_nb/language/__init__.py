"""What users write: Var, Expr, Func, RDom, Buffer, Pipeline and the operators.

Handles (`Func`, `ImageParam`, `Param`, `RDom`) only write to records. `snapshot` reads the records
into an Algorithm and a Schedule, which is all that the layers below ever see.
"""
