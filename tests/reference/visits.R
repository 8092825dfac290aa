# Writes a small SAS data set for the reader's tests. Run it in this folder, with haven installed.
visits <- data.frame(y = c(1, 3, NA), site = c("north", "", "south"), day = as.Date("2024-01-02") + 0:2)
plain <- tempfile()
haven::write_sas(visits, plain)
packed <- gzfile("visits.sas7bdat.gz", "wb")
writeBin(readBin(plain, "raw", file.size(plain)), packed)
close(packed)
