"""From a recording to a verified posterior: values in, values out."""
