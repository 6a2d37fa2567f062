"""The user's own files: tables as people save them, folders of pictures, and manifests."""
