"""CAMB's spectra as sparse polynomials in physical features."""
