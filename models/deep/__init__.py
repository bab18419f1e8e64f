"""Deep models beside the BNN: GPs on learnt features, and networks that are optimised."""
