"""Halide 21's serialized pipelines, `.hlpipe`.

    bytes  == decoding =>  Tables  == reading =>  Funcs, with a schedule of directives
    bytes  <= encoding ==  Tables  <= writing ==  an Algorithm and a Schedule

`layout` has the fields of the Tables, and `vocabulary` has Halide's names for other things.
"""
