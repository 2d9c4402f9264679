"""Published inputs with their citations, and the loader that users' own files share."""
