"""Decides which invoice each payment pays. So far it knows only the plainest case."""


def reconcile(invoices, payments):
    """Invoices come oldest first, and payments in the order received."""
    result = {invoice["id"]: {"status": "open", "paid": 0} for invoice in invoices}
    unapplied = 0
    for payment in payments:
        for invoice in invoices:
            if invoice["id"] in payment["memo"] and invoice["amount"] == payment["amount"]:
                result[invoice["id"]] = {"status": "paid", "paid": payment["amount"]}
                break
        else:
            unapplied += payment["amount"]
    return {"invoices": result, "unapplied": unapplied}
