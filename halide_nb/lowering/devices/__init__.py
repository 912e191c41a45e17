"""One lowering for every device API.

transfers    on the outline: marks the kernels, and keeps host and device memory in step
launches     on a nest: makes each kernel a Launch, with the help of the rest
"""
