from dicom_worker.cli import main

main()
