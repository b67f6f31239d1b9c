"""The rgdfast command."""
