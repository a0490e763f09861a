"""The messages of proto/kiln/v1, which document every field. client/python/generate writes these modules."""
