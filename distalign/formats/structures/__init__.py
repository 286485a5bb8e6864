"""Points and masks, as contouring programs and people save them."""
