"""The types that every other layer is written in. Nothing here touches the host."""
