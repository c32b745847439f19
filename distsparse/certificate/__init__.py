"""The duality gap: a proof of how far a point's objective can be from the least possible."""

from distsparse.certificate.gap import Certificate, certify, certify_on_all, gap_on_all

__all__ = ["Certificate", "certify", "certify_on_all", "gap_on_all"]
