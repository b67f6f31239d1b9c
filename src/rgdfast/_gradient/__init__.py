"""The papers' methods: Oja, Krasulina, noisy RGD and iRSRG; and SSGD."""
