GOALRUN ?= goalrun

# `make cycle M="why"` reaches goalrun through the environment, so no shell or make expands it.
unexport M
export GOALRUN_MESSAGE := $(value M)

.PHONY: cycle brief run accept certify status logs stop report verify ui
.SILENT:

cycle:
	$(GOALRUN) cycle --message="$$GOALRUN_MESSAGE" $(ARGS)

brief run accept certify status logs stop report verify ui:
	$(GOALRUN) $@ $(ARGS)
