"""The private algorithms: a `mean`, and a `model` whose gradient is one."""
