/* What the preload is compared with at start-up. */
