"""Covariances and principal components, by the robust mean's loop on outer products."""
