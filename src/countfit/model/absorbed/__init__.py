"""Fits with `absorb=`."""
